"""Users' files, tables and queries, read into a few fixed shapes."""

from novrec.inputs.ids import check_ids_match
from novrec.inputs.limits import check_catalogue_size
from novrec.inputs.problems import reading
from novrec.inputs.reader import Reader

__all__ = ["Reader", "check_catalogue_size", "check_ids_match", "reading"]
