"""The link to a broker: the outbox, picks and signed commands."""
