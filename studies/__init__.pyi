from ._command import run_command as run_command
from ._features import FeaturesConfig as FeaturesConfig
from ._features import extract_features as extract_features
from ._permutation_study import permutation_study as permutation_study
from .sweeping._config import SweepConfig as SweepConfig
from .sweeping._sweep import sweep as sweep
from .synthesizing._config import SynthesisConfig as SynthesisConfig
from .synthesizing._synthesis import synthesis as synthesis
