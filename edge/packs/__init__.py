"""The pack's format, and what each kind of product does with a picture."""
