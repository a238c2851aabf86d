from . import datasets as datasets
from . import demonstrations as demonstrations
from . import metrics as metrics
from . import probes as probes
from . import projection as projection
from .auditing.classifier import Classifier as Classifier
from .auditing.classifier import load_classifier as load_classifier
from .auditing.workflow import audit as audit
from .encoding.encoder import Encoder as Encoder
from .encoding.results import Parts as Parts
from .encoding.sources import BadImageError as BadImageError
from .encoding.sources import list_images as list_images
from .io.embedding import embed as embed
from .io.opening import load_embeddings as load_embeddings
from .io.reading import load_labelled as load_labelled
from .metrics.groups import GroupReport as GroupReport
from .metrics.groups import group_report as group_report
from .probes import DFR as DFR
from .probes import DebiasedProbe as DebiasedProbe
from .probes import DebiasedZeroShot as DebiasedZeroShot
from .probes import LinearProbe as LinearProbe
from .probes import ProjectedProbe as ProjectedProbe
from .probes import ZeroShotClassifier as ZeroShotClassifier
from .projection import project_out as project_out
from .projection.zero_shot import zero_shot as zero_shot
from .search import ImageSearch as ImageSearch

__version__: str
