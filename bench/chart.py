"""Draws the rows that have a goal. Usage: chart.py FIGURES.json > docs/speed.svg"""

import json
import math
import sys
from html import escape

LEFT, SCALE, STEP, TOP = 370, 250, 24, 44


def x(ratio):
    return round(LEFT + SCALE * math.log10(ratio / 0.8), 1)


with open(sys.argv[1], encoding="utf-8") as file:
    rows = [row for row in json.load(file) if row["goal"] and row["ratio"]]
height = TOP + STEP * len(rows) + 20
print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}" font-family="sans-serif" font-size="13">')
print('<rect width="100%" height="100%" fill="white"/>')
print('<text x="12" y="22" font-weight="bold">The rival\'s CPU ÷ Tieline\'s. Dots are measured, ticks are goals.</text>')
for ratio in (1, 2, 5, 10, 20):
    print(f'<path d="M{x(ratio)} {TOP - 10}V{height - 24}" stroke="#ddd"/>')
    print(f'<text x="{x(ratio)}" y="{height - 8}" text-anchor="middle" fill="#555">{ratio}×</text>')
for index, row in enumerate(rows):
    y, ratio, goal = TOP + STEP * index + 4, row["ratio"], row["goal"]
    print(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{escape(row["title"].replace("`", ""))}</text>')
    print(f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="#2563eb" stroke-width="2"/>')
    print(f'<circle cx="{x(ratio)}" cy="{y}" r="5" fill="#2563eb"/>')
    print(f'<path d="M{x(goal)} {y - 8}v16" stroke="#111" stroke-width="2"/>')
    print(f'<text x="{x(max(ratio, goal)) + 10}" y="{y + 4}">{ratio:.1f}</text>')
print("</svg>")
