"""Run migrations on the connection that the store provides."""

from alembic import context

from corpus.schema.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    # Tables that users made in the store are ignored.
    include_name=lambda name, kind, _: kind != "table" or str(name).startswith("stored_"),
)
with context.begin_transaction():
    context.run_migrations()
