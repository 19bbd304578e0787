"""Classification, entailment, similarity and multiple choice."""
