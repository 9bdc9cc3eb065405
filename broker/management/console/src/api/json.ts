declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

function keepLargeInteger(_key: string, value: unknown, context?: { source?: string }): unknown {
  const rounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return rounded && context?.source ? JSON.rawJSON(context.source) : value;
}

/** Like JSON.parse, but a 64-bit id in a header keeps its digits when it is shown or sent. */
export function parseJson(text: string): unknown {
  return JSON.parse(text, keepLargeInteger);
}
