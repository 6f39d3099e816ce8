"""Caption metrics on the 0-100 scale. Import the module you need: this package itself loads nothing."""
