import numpy as np
import torch
from torch.nn import functional as F

from goalrec.nn.spectral import spectral_vectors
from goalrec.training.knowledge import study
from tests.planted import AISLES, aisle_log


def test_items_of_one_aisle_start_together():
    torch.manual_seed(0)
    data = study(aisle_log(), "goalrec")[1]
    vectors = F.normalize(spectral_vectors(data.log, data.counts, 2 * AISLES, np.ones(len(data.log), bool)))
    aisles = torch.tensor([int(item[0]) for item in data.log.item_ids])
    cosines, together = vectors @ vectors.T, aisles[:, None] == aisles
    assert cosines[together].median() > 0.3 and cosines[~together].abs().mean() < 0.05
