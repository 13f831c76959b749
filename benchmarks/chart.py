"""The main table as a bar chart: chatlane, and the fastest peer at each workload."""

from html import escape

LEFT, WIDTH, ROW = 310, 330, 42


def draw(results):
    parts = ['<text x="10" y="22" font-weight="bold">Client CPU beside the fastest peer; shorter is better</text>']
    for place, (name, costs) in enumerate(results.items()):
        peer = min(costs.keys() - {"chatlane", "bare libcurl"}, key=costs.get)
        top = 42 + place * ROW
        parts.append(f'<text x="{LEFT - 10}" y="{top + 20}" text-anchor="end">{escape(name)}</text>')
        for y, client, colour in ((top, "chatlane", "#1769aa"), (top + 16, peer, "#b0b7bf")):
            width = WIDTH * costs[client] / max(costs[peer], costs["chatlane"])
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="14" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + width + 6:.0f}" y="{y + 12}">{client} {costs[client]:,.1f} µs</text>')
    size = f'width="800" height="{50 + ROW * len(results)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
