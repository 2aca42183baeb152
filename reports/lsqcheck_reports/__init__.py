"""The versioned result model, its renderings, and the scripts that reproduce a finding."""
