"""`chatlane batch`: a file of records in, a file of answers out."""

from chatlane.cli.batch.command import run

__all__ = ["run"]
