from .errors import QajaxError as QajaxError
from .inference.answers import Answer as Answer
from .inference.calibrate import calibrate as calibrate
from .inference.classifier import Classifier as Classifier
from .inference.language_model import LanguageModel as LanguageModel
from .inference.pipeline import pipeline as pipeline
from .inference.reader import Reader as Reader
from .inference.texts import Retrieved as Retrieved
from .model import Model as Model
from .progress import Progress as Progress
from .progress import on_progress as on_progress
from .progress_bars import show_progress as show_progress
from .recipe import Recipe as Recipe
from .recipe import load_config as load_config
from .recipe import register_model as register_model
from .runs.run import Run as Run
from .runs.run import train as train
from .runs.start import load as load
from .storage.export import export as export
from .studies.comparison import compare as compare
from .studies.report import report as report
from .studies.summary import Comparison as Comparison
from .studies.sweep import sweep as sweep
from .surgery import reinit as reinit
from .surgery import untie as untie

__version__: str
