"""Distillation (Hinton, Vinyals and Dean 2015): a reader learns from another one, whatever their tokenizers."""
