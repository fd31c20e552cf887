"""Alembic's entry: migrates the connection that `regress.db.database` hands it, inside its transaction."""

from alembic import context

from regress.db.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
