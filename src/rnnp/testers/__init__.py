"""Ways of classifying queries from noisy supports, one per file."""

from collections.abc import Callable
from functools import partial

from rnnp.episode import Tester
from rnnp.testers.alpha_tim import AlphaTIM
from rnnp.testers.assignment import Hard, Labelled
from rnnp.testers.contract import check_tester as check_tester
from rnnp.testers.coteaching import CoTeachingPlus, JoCoR
from rnnp.testers.deta import DETA
from rnnp.testers.evidence import TransductiveSieve
from rnnp.testers.hybrids import AcrossClasses, Gaussian
from rnnp.testers.image_hybrids import CutMix, Mixup
from rnnp.testers.lda import LDA
from rnnp.testers.linear import LinearProbe
from rnnp.testers.matching import Matching
from rnnp.testers.median import SpatialMedian
from rnnp.testers.nearest_k import NearestK
from rnnp.testers.nnp import NNP
from rnnp.testers.paddle import Paddle
from rnnp.testers.ridge import Ridge
from rnnp.testers.rnnp import RNNP
from rnnp.testers.ronfa import RoNFA
from rnnp.testers.sieve import Sieve
from rnnp.testers.tranfs import TraNFS
from rnnp.testers.weighted import SimilarityWeighted

TESTERS: dict[str, Callable[..., Tester]] = {
    "nnp": NNP,
    "rnnp": RNNP,
    "rnnp_official": partial(
        RNNP, alpha=0.9, beta=4, iterations=2, temperature=1.0, include_query=False
    ),
    "rnnp_hard": partial(RNNP, assignment=Hard()),
    "rnnp_labelled": partial(RNNP, assignment=Labelled()),
    "rnnp_across": partial(RNNP, hybrids=AcrossClasses()),
    "rnnp_gaussian": partial(RNNP, hybrids=Gaussian()),
    "rnnp_mixup": partial(RNNP, hybrids=Mixup()),
    "rnnp_cutmix": partial(RNNP, alpha=0.9, hybrids=CutMix()),
    "coteaching_plus": CoTeachingPlus,
    "jocor": JoCoR,
    "deta": DETA,
    "median": SpatialMedian,
    "weighted_l2": SimilarityWeighted,
    "weighted_l1": partial(SimilarityWeighted, similarity="l1", temperature=0.2),
    "weighted_cosine": partial(SimilarityWeighted, similarity="cosine", temperature=0.2),
    "nearest_k": NearestK,
    "matching": Matching,
    "linear": LinearProbe,
    "lda": LDA,
    "ridge": Ridge,
    "ronfa": RoNFA,
    "tranfs": TraNFS,
    "alpha_tim": AlphaTIM,
    "paddle": Paddle,
    "sieve": Sieve,
    "sieve_transductive": TransductiveSieve,
}
"""The built-in testers by name. Each has a file of the same name in `conf/tester`."""

DISPLAY_NAMES = {
    **{name: name.upper() for name in ("nnp", "rnnp", "deta", "lda", "paddle")},
    **{name: name.title() for name in ("oracle", "median", "matching", "linear", "ridge", "sieve")},
    **{name: name.replace("rnnp_", "RNNP-") for name in TESTERS if name.startswith("rnnp_")},
    **{"weighted_l2": "Weighted L2", "weighted_l1": "Weighted L1", "nearest_k": "Nearest k"},
    **{"weighted_cosine": "Weighted cosine", "sieve_transductive": "Sieve-T"},
    **{"ronfa": "RoNFA", "tranfs": "TraNFS", "alpha_tim": "Alpha-TIM"},
    **{"coteaching_plus": "Co-teaching+", "jocor": "JoCoR"},
}
"""The testers' names in a report. In the YAML files, users' variants would inherit them."""
