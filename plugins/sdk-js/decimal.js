/** @typedef {Decimal | string | bigint | number} DecimalLike */

const NUMBER = /^([+-]?(?=\.?\d)\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
/** The digits of Postgres's largest `numeric`. A larger exponent would only fill memory with zeros. */
const MAX_EXPONENT = 131072;

/** An exact decimal number: `unscaled` × 10^-`scale`. */
export class Decimal {
  /**
   * @param {bigint} unscaled
   * @param {number} scale
   */
  constructor(unscaled, scale) {
    /** @readonly */
    this.unscaled = scale < 0 ? unscaled * power(-scale) : unscaled;
    /** @readonly */
    this.scale = Math.max(scale, 0);
  }

  /**
   * A `number` counts as the digits that it prints as.
   * @param {DecimalLike} value
   */
  static from(value) {
    if (value instanceof Decimal) return value;
    const [, whole, fraction = "", exponent = "0"] = NUMBER.exec(String(value)) ?? [];
    if (whole === undefined || Math.abs(Number(exponent)) > MAX_EXPONENT) {
      throw new RangeError(`a Decimal needs a finite number such as "-12.50" (given: ${typeof value})`);
    }
    return new Decimal(BigInt(whole + fraction), fraction.length - Number(exponent));
  }

  /**
   * -1, 0 or 1, as this is below, equal to or above `other`.
   * @param {DecimalLike} other
   */
  compare(other) {
    const difference = this.minus(other).unscaled;
    return difference < 0n ? -1 : difference > 0n ? 1 : 0;
  }

  /** @param {DecimalLike} other */
  plus(other) {
    const that = Decimal.from(other);
    const scale = Math.max(this.scale, that.scale);
    return new Decimal(this.round(scale).unscaled + that.round(scale).unscaled, scale);
  }

  /** @param {DecimalLike} other */
  minus(other) {
    const { unscaled, scale } = Decimal.from(other);
    return this.plus(new Decimal(-unscaled, scale));
  }

  /** @param {DecimalLike} other */
  times(other) {
    const { unscaled, scale } = Decimal.from(other);
    return new Decimal(this.unscaled * unscaled, this.scale + scale);
  }

  /**
   * The quotient to `scale` decimals, with halves away from zero as in Postgres.
   * @param {DecimalLike} other
   * @param {number} scale
   */
  dividedBy(other, scale) {
    const that = Decimal.from(other);
    const shift = scale + that.scale - this.scale;
    const doubled = (2n * this.unscaled * power(Math.max(shift, 0))) / (that.unscaled * power(Math.max(-shift, 0)));
    return new Decimal(doubled / 2n + (doubled % 2n), scale);
  }

  /**
   * @param {number} scale
   * @returns {Decimal}
   */
  round(scale) {
    if (scale === this.scale) return this;
    if (scale < this.scale) return this.dividedBy(1n, scale);
    return new Decimal(this.unscaled * power(scale - this.scale), scale);
  }

  toString() {
    const isNegative = this.unscaled < 0n;
    const digits = String(isNegative ? -this.unscaled : this.unscaled).padStart(this.scale + 1, "0");
    const point = digits.length - this.scale;
    return (isNegative ? "-" : "") + digits.slice(0, point) + (this.scale > 0 ? "." : "") + digits.slice(point);
  }

  toJSON() {
    return this.toString();
  }

  /** The nearest `number`. */
  toNumber() {
    return Number(this.toString());
  }

  /** Operators would go through a float, or compare as text. */
  valueOf() {
    throw new TypeError("a Decimal takes no operators: use compare, plus, minus, times, dividedBy or toNumber");
  }
}

/** @param {number} exponent */
function power(exponent) {
  return 10n ** BigInt(exponent);
}
