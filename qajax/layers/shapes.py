"""Names the arrays that a transformer's layers pass to one another."""

from jaxtyping import Array, Bool, Float, Int

Ids = Int[Array, "batch length"]
IsToken = Bool[Array, "batch length"]
"""True at the positions that hold a token, and False at padding."""
States = Float[Array, "batch length width"]
KeyScores = Float[Array, "batch heads length keys"]
"""A value for each position and each key that it may attend to: attention's scores, or its weights."""
