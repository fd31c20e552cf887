"""The SQLite database: schema, migrations, writing and queries."""
