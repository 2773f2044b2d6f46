"""Instruments for asking whether a network reasons as its layout says."""

from .faithful import faithfulness
from .findings import Findings
from .inoculation import inoculate
from .interchanges import interchange, interchange_at
from .perturbation import perturb
from .probing import probe, probe_vectors
from .reconstruction import tre, tre_of_vectors
from .sites import Site
from .studies import study

__all__ = [
    "Findings",
    "Site",
    "faithfulness",
    "inoculate",
    "interchange",
    "interchange_at",
    "perturb",
    "probe",
    "probe_vectors",
    "study",
    "tre",
    "tre_of_vectors",
]
