"""The parts of an exported script: `judge`, followed by the module of one runtime.

They are copied as they stand. All that depends on the case is data in `case.json`, so no text becomes code.
"""
