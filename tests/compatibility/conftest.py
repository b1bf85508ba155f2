collect_ignore = ["first_release"]  # a user's files, which the plugin must not take for our own cases
