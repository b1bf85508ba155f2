def diagnose(entry, call, outputs):
    return ""
