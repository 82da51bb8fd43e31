// SPDX-License-Identifier: BSD-3-Clause
// Numbers, times and texts as the page writes them.

function scaled(value, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
}

export const amount = (value) => scaled(value ?? 0, ["", " k", " M", " G", " T", " P", " E"]);
export const bytes = (value) => scaled(value, [" B", " kB", " MB", " GB", " TB", " PB"]);
export const exact = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 21 });
export const duration = (ns) => scaled(ns, [" ns", " µs", " ms", " s"]);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const quantile = (histogram, key) => (histogram?.count ? duration(histogram[key]) : "–");
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

// These two take RFC 3339 in UTC, as Gale writes it.
export const clock = (time) => time.slice(11, 19);
export const moment = (time) => `${time.slice(0, 10)} ${clock(time)} UTC`;

export function uptime(seconds) {
  const time = clock(new Date(1000 * seconds).toISOString());
  return seconds < 86400 ? time : `${Math.floor(seconds / 86400)} d ${time}`;
}

// Control characters are spelled out, since they would hide or reorder the text around them.
export const visible = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu,
  (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
