// SPDX-License-Identifier: BSD-3-Clause
// Sums and groups of arrays.

export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
