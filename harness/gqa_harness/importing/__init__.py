"""From the attention nodes of a real model to cases."""
