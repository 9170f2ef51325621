"""Any FlatBuffer, by its compiled schema: verify it, view it, annotate what each byte means, or build one."""

from opscope_engine.flat.build import Blob, Built, build
from opscope_engine.flat.damage import Damage, DamageError, Keys
from opscope_engine.flat.reflection import bundled_schema, read_schema
from opscope_engine.flat.schema import Schema
from opscope_engine.flat.view import Table, annotate_and_read, plain, root_of, view
from opscope_engine.flat.walk import Buffer, annotate, verify

__all__ = [
    "Blob",
    "Buffer",
    "Built",
    "Damage",
    "DamageError",
    "Keys",
    "Schema",
    "Table",
    "annotate",
    "annotate_and_read",
    "build",
    "bundled_schema",
    "plain",
    "read_schema",
    "root_of",
    "verify",
    "view",
]
