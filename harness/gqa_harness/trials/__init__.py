"""Taking a case through a provider and the judge to a result."""
