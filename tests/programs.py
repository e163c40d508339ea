"""Grammars of real languages, each with two ordinary programs. The tests and the benchmarks share them."""

from importlib.resources import files
from pathlib import Path

_EXAMPLES = Path(__file__).parent.parent / "examples" / "grammars"

SQL = [
    """-- Who spent the most, among those who ordered this year?
SELECT customer, city, SUM(quantity * price) AS total_spent, COUNT(*) AS order_count,
       ROUND(AVG(price), 2) AS mean_price, MAX(ordered_on) AS last_order,
       CASE WHEN SUM(quantity) > 100 THEN 'bulk' WHEN SUM(quantity) > 10 THEN 'regular' ELSE 'rare' END AS buyer_kind
FROM orders
WHERE ordered_on BETWEEN '2026-01-01' AND '2026-12-31'
  AND city NOT IN ('Oslo', 'Lima', 'St John''s')
  AND (product LIKE '%cable%' OR price >= (SELECT AVG(price) FROM orders WHERE quantity > 0))
  AND customer IS NOT NULL
GROUP BY customer, city
HAVING SUM(quantity * price) > 1000.50 AND COUNT(DISTINCT product) >= 3
ORDER BY SUM(quantity * price) DESC, customer ASC
LIMIT 20 OFFSET 40;""",
    """select product, upper(city) as city_name, min(price) as lowest_price, max(price) - min(price) as price_range,
  coalesce(sum(quantity), 0) as units_sold, cast(avg(quantity) as integer) as "Usual amount",
  count(distinct customer) as buyer_count
from orders
where not (quantity<0 or price=0) and length(trim(product)) between 3 and 40
  and exists (select * from orders where city = 'Kyoto' and ordered_on > date('2025-06-30'))
  and customer in (select customer from orders where price > 250.75 and product not like 'sample%')
  and orders.id % 2 = 0 -- half of them is enough
  and lower(city) <> 'unknown' and ordered_on is not null
group by product, city
having count(*) > 5 or max(price) >= 2 * min(price)
order by product, count(*) desc nulls last
limit 100;""",
]
C = [
    """/* A growing array of integers. */
typedef struct { int *items; size_t count, capacity; } vector;

static int push(vector *v, int item) {
    if (v->count == v->capacity) {
        size_t wanted = v->capacity ? 2 * v->capacity : 16;  // doubling keeps it linear
        int *grown = (int *)realloc(v->items, wanted * sizeof(int));
        if (!grown) return -1;
        v->items = grown;
        v->capacity = wanted;
    }
    v->items[v->count++] = item;
    return 0;
}

int main(int argc, char **argv) {
    vector squares = {0};
    for (int i = 1; i <= 10; i++) {
        if (push(&squares, i * i) != 0) {
            fprintf(stderr, "out of memory at %d\\n", i);
            return 1;
        }
    }
    printf("%zu squares, half is %d\\n", squares.count, squares.items[9] / 2);
    return 0;
}
""",
    """enum state { OUTSIDE, IN_WORD };

// Counts the words and hashes the text in one pass.
unsigned long scan(const char *text, int *words) {
    unsigned long hash = 0x1505UL;
    enum state now = OUTSIDE;
    *words = 0;
    while (*text != '\\0') {
        char c = *text++;
        hash = ((hash << 5) + hash) ^ (unsigned char)c;
        switch (c) {
        case ' ':
        case '\\n':
            now = OUTSIDE;
            break;
        default:
            if (now == OUTSIDE) ++*words;
            now = IN_WORD;
        }
    }
    return hash;
}

double mean(const double values[], int n) {
    double sum = 0.0;
    int i = 0;
    do { sum += values[i]; } while (++i<n && sum < 1e9); /* stop before it overflows */
    return n > 0 ? sum/n : -1.0;
}
""",
]
PYTHON = [
    '''"""Count the words in some files."""
import sys
from collections import Counter


class Tally:
    """Words by how often they come."""

    def __init__(self, ignored=()):
        self.counts = Counter()
        self.ignored = {word.lower() for word in ignored}

    def read(self, path: str) -> int:
        # A file that is missing counts as empty.
        try:
            with open(path, encoding="utf-8") as lines:
                words = [w.strip(".,") for line in lines for w in line.split() if w not in self.ignored]
        except OSError as error:
            print(f"cannot read {path}: {error}", file=sys.stderr)
            return 0
        self.counts.update(words)
        return len(words)


if __name__ == "__main__":
    tally = Tally(ignored=["a", "the", ""])
    total = sum(tally.read(path) for path in sys.argv[1:])
    for word, count in tally.counts.most_common(10):
        print(word, round(100 * count / total, 1), sep="\\t")  # per cent
''',
    """import heapq

GRAPH = {
    "a": [("b", 1), ("c", 4.5)],  # weights are in km
    "b": [("c", 2)],
    "c": [],
}


def shortest(graph, start, goal=None):
    best, queue = {start: 0}, [(0, start)]
    while queue:
        cost, node = heapq.heappop(queue)
        if node == goal:
            break
        elif cost > best.get(node, float('inf')):
            continue
        for other, weight in graph[node]:
            if other not in best or cost+weight < best[other]:
                best[other] = cost + weight
                heapq.heappush(queue, (best[other], other))
    return best if goal is None else best[goal]


@staticmethod
async def fetch(client, *urls, **options):
    pages = [await client.get(url, **options) for url in urls]
    assert all(page.status == 200 for page in pages), "a page is missing"
    return sorted(pages, key=lambda page: -len(page.text))[::2]
""",
]
LANGUAGES = {
    "SQL": ((_EXAMPLES / "sql.lark").read_text(), SQL),
    "C": ((_EXAMPLES / "c_like.lark").read_text(), C),
    "Python": ((files("lark") / "grammars/python.lark").read_text(), PYTHON),
}
