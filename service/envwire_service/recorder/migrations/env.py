"""The script that Alembic runs to apply migrations."""

from alembic import context

from envwire_service.recorder import schema

context.configure(context.config.attributes["connection"], version_table=schema.version.name)
context.run_migrations()
