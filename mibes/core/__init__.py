"""What every other part builds on: errors, records, a ward's layout, and careful use of files and SQLite."""
