pytest_plugins = ["gqa_harness.plugin"]
