"""The registry of auxiliary outputs: the values that a solver may return beside x."""

from lsqcheck_properties.outputs import decomposition, goodness_of_fit, inference
from lsqcheck_properties.outputs.spec import OutputSpec

OUTPUTS: dict[str, OutputSpec] = {
    spec.name: spec for spec in (*decomposition.SPECS, *inference.SPECS, *goodness_of_fit.SPECS)
}
