"""A unit as its fleet sees it: signed commands, and packs rolled out to it."""
