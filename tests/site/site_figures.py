"""What can be wrong with a figure. Each script takes an element that holds some."""

# Two labels touch when they share half a line's height. A chart is left out: its labels follow
# the timings of the machine that built the book.
OVERPRINTED = """holder => [...holder.querySelectorAll('svg[role=img]:not(:has(use))')]
.flatMap(figure => {
    const labels = [...figure.querySelectorAll('text:not([transform*=rotate])')]
        .filter(label => label.textContent.trim())
        .map(label => [label.textContent, label.getBoundingClientRect()]);
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > Math.min(a.height, b.height) / 2;
    return labels.flatMap(([words, box], i) => labels.slice(i + 1)
        .filter(([, other]) => meet(box, other)).map(([over]) => `"${over}" over "${words}"`));
})"""
# The stepper writes each frame's number, and shows it on paper.
NUMBERED_TWICE = """holder => [...holder.querySelectorAll('.caption')].map(each => each.textContent)
    .filter(words => /^Step \\d+\\. Step \\d/.test(words))"""
# matplotlib writes a tick as a group with its mark, and then a group with its label.
TICKS = """holder => [...holder.querySelectorAll('svg g:has(> g > use) + g > text')]
    .map(label => label.textContent).filter(words => /^[−\\d]/.test(words))"""
