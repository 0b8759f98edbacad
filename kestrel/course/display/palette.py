"""The book's colours, named by what they mean, so that a thing has one colour all through.

The hues follow Okabe and Ito's set for colour-blind readers. Each is of middling lightness, and
ink is the page's own text colour, so one figure serves the light theme and the dark.
"""

HIT = "#009e73"  # found close by, reused, useful
MISS = "#d55e00"  # fetched from afar, computed again, wasted
OURS = "#2a84c9"  # Kestrel, or the one thing that was measured
SECOND = "#56b4e9"  # a second thing of the same kind
YOURS = "#cc79a7"  # the reader's, or a third thing
FOCUS = "#e69f00"  # what is happening now
PLAIN = "#8a8f98"  # peers, limits, and whatever is idle or empty

SERIES = (OURS, FOCUS, YOURS, SECOND, HIT, MISS)  # for things that differ, and mean no more
SANS = "Helvetica, Arial, 'Liberation Sans', sans-serif"  # these three have the same widths
MONO = "Menlo, Consolas, 'Liberation Mono', monospace"
