"""From loop nests to vector code: the row-broadcast algorithm, and its cost model."""
