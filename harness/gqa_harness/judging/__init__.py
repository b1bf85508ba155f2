"""From a provider's outputs to a verdict."""
