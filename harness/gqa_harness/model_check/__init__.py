"""`gqa-harness check`: every attention node of a real model, judged on the inputs that it really got."""
