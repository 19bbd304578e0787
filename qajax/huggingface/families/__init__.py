"""One file for each family of encoders that qajax reads from transformers and writes back. None imports JAX."""

from qajax.huggingface.families.albert import Albert
from qajax.huggingface.families.bert import Bert
from qajax.huggingface.families.electra import Electra
from qajax.huggingface.families.roberta import Roberta

FAMILIES = {family.model_type: family for family in (Albert(), Bert(), Roberta(), Electra())}
