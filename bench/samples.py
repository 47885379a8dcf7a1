"""Inputs other than the timed ones: peers.py calibrates on them, and tasks.py checks with them.

The prose is Python's language reference, which ships in `pydoc_data` (Python Software Foundation licence).
The photographs ship with scikit-image and scikit-learn, which credit their authors in `skimage.data` and in
`datasets/images/README.txt`.
"""

import re
from pydoc_data.topics import topics

import numpy as np
from PIL import Image

from build import normalized, packaged

PHOTOS = {
    "skimage": [f"data/{name}" for name in ("astronaut.png", "camera.png", "chelsea.png", "clock_motion.png")]
    + [f"data/{name}" for name in ("coffee.png", "coins.png", "motorcycle_left.png", "rocket.jpg")],
    "sklearn": ["datasets/images/china.jpg", "datasets/images/flower.jpg"],
}


def paragraphs(count: int) -> list[str]:
    """Distinct ones of 30 to 90 words, spread evenly over the reference, without code or tables."""
    blocks = (block for _, text in sorted(topics.items()) for block in text.split("\n\n"))
    prose = (" ".join(block.split()) for block in blocks if re.fullmatch(r"[A-Z][^=|>]*\.", block))
    found = list(dict.fromkeys(text for text in prose if 30 <= len(text.split()) <= 90))
    return found[:: len(found) // count][:count]


def photos(count: int) -> list[np.ndarray]:
    """Random crops of each photograph in turn, as a classifier takes them."""
    images = [Image.open(packaged(package, path)).convert("RGB") for package in PHOTOS for path in PHOTOS[package]]
    random, crops = np.random.default_rng(0), []
    for k in range(count):
        image = images[k % len(images)]
        side = int(min(image.size) * random.uniform(0.7, 1))
        left, top = (int(random.integers(size - side + 1)) for size in image.size)
        crops.append(normalized(image.resize((224, 224), box=(left, top, left + side, top + side))))
    return crops
