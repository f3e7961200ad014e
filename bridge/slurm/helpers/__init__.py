"""Programs for `Helper`. Each stands alone and imports nothing from the bridge."""
