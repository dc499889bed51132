"""The hand-fed field unit, apart from HTTP."""
