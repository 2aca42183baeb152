"""The text that all renderings share, about a problem, an example, a finding and a whole run."""
