"""Points on which right implementations differ. A provider declares those that hold for it."""

TRAITS = {
    "fresh_prompt": "a first prompt attends to its keys and values before they are quantised",
    "prompt_base_position": "a first prompt counts up from position_ids[0, 0] in every entry",
    "checks_values": "lengths and positions are read on the host, and refused when out of range",
    "checks_attributes": "a window of 0 and a norm's epsilon that is not positive are refused",
    "own_wording": "refusals are not in ONNX Runtime's words, so a case's error text cannot be matched",
}
