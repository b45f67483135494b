"""Any served environment as a Gymnasium `Env` or `VectorEnv`.

env = gymnasium.make("envwire.gymnasium:envwire/Env-v0", environment="triage", task="easy")
"""

from envwire._training.extras import needs_extra

with needs_extra("gymnasium"):
    import gymnasium

from envwire.gymnasium._single import Env
from envwire.gymnasium._vector import VectorEnv

__all__ = ["Env", "VectorEnv"]

gymnasium.register(
    "envwire/Env-v0", entry_point=f"{__name__}:Env", vector_entry_point=f"{__name__}:VectorEnv"
)
