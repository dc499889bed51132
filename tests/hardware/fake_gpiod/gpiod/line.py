from enum import Enum

Value = Enum("Value", "INACTIVE ACTIVE", start=0)
Direction = Enum("Direction", "AS_IS INPUT OUTPUT")
Bias = Enum("Bias", "AS_IS UNKNOWN DISABLED PULL_UP PULL_DOWN")
Edge = Enum("Edge", "NONE RISING FALLING BOTH")
