// The screen of a terminal: the part of xterm that shells, pagers and editors use.

const MAX_HISTORY = 1000;
const PLAIN = Object.freeze({});
const SEQUENCE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|([ -/]*[0-OQ-WYZ\\`-~]))/y;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)$/y;
const WIDE = /[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff00-\uff60\u{20000}-\u{3fffd}\p{Emoji_Presentation}]/u;
const LINE_ART = Object.fromEntries([..."jklmnqtuvwx"].map((it, index) => [it, "┘┐┌└┼─├┤┴┬│"[index]]));
const PALETTE = "2b3038 f2777a 7fd48f e8c66d 79aef2 cf9bef 6fd0d6 d6dae1 7d8590 ff9a9d a2eeb0 ffe08f 9cc7ff e4bcff 9be9ee ffffff".split(" ");
const ATTRIBUTES = { 1: { bold: true }, 3: { italic: true }, 4: { underline: true }, 7: { inverse: true }, 22: { bold: false }, 23: { italic: false }, 24: { underline: false }, 27: { inverse: false }, 39: { color: null }, 49: { background: null } };

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function color(index) {
  if (index < 16) return `#${PALETTE[index]}`;
  const level = (it) => (it ? 55 + 40 * it : 0);
  const parts = index > 231 ? Array(3).fill(8 + 10 * (index - 232)) : [36, 6, 1].map((it) => level(Math.floor((index - 16) / it) % 6));
  return `rgb(${parts})`;
}

export class Screen {
  /** The lines that have scrolled off the top since they were last taken. */
  history = [];
  modes = new Set([7, 25]);
  style = PLAIN;
  x = 0;
  y = 0;
  lines = [];
  #pending = "";

  /** `reply` sends text to the program. */
  constructor(rows, columns, reply) {
    this.reply = reply;
    this.resize(rows, columns);
  }

  resize(rows, columns) {
    Object.assign(this, { rows, columns, top: 0, bottom: rows - 1 });
    const excess = Math.max(0, this.y + 1 - rows);
    this.#remember(this.lines.splice(0, excess));
    this.lines = Array.from({ length: rows }, (_, y) => [...(this.lines[y] ?? []), ...this.#blanks(columns)].slice(0, columns));
    this.#move(this.x, this.y - excess);
  }

  write(added) {
    const text = this.#pending + added;
    this.#pending = "";
    for (let at = 0; at < text.length; ) {
      const character = String.fromCodePoint(text.codePointAt(at));
      SEQUENCE.lastIndex = UNFINISHED.lastIndex = at;
      const match = character === "\x1b" && SEQUENCE.exec(text);
      if (match?.[2]) this.#command(match[1], match[2]);
      else if (match) this.#escape(match[3]);
      else if (character === "\x1b" && text.length - at < 4096 && UNFINISHED.test(text)) return void (this.#pending = text.slice(at));
      else this.#put(character);
      at += (match ? match[0] : character).length;
    }
  }

  #blanks(count) {
    return Array(count).fill({ text: " ", style: this.style.background ? { background: this.style.background } : PLAIN });
  }

  #move(x, y) {
    [this.x, this.y] = [clamp(x, 0, this.columns - 1), clamp(y, 0, this.rows - 1)];
  }

  #remember(lines) {
    if (!this.main) this.history.push(...lines);
    if (this.history.length > 2 * MAX_HISTORY) this.history.splice(0, MAX_HISTORY);
  }

  /** Moves the lines from `top` to the bottom of the region up, or with a negative count down. */
  #scroll(top, count) {
    if (top > this.bottom) return [];
    const size = Math.min(Math.abs(count), this.bottom - top + 1);
    const [from, to] = count > 0 ? [top, this.bottom + 1 - size] : [this.bottom + 1 - size, top];
    const gone = this.lines.splice(from, size);
    this.lines.splice(to, 0, ...gone.map(() => this.#blanks(this.columns)));
    return gone;
  }

  #feed() {
    if (this.y !== this.bottom) this.y = Math.min(this.y + 1, this.rows - 1);
    else this.#remember(this.#scroll(this.top, 1).filter(() => this.top === 0));
  }

  #put(character) {
    const [line, width] = [this.lines[this.y], WIDE.test(character) ? 2 : 1];
    if (character === "\r") this.x = 0;
    else if ("\n\v\f".includes(character)) this.#feed();
    else if (character === "\b") this.#move(Math.min(this.x, this.columns - 1) - 1, this.y);
    else if (character === "\t") this.#move((this.x | 7) + 1, this.y);
    else if (/\p{Cc}/u.test(character)) return;
    else if (/\p{M}/u.test(character)) {
      const before = line[this.x - 1];
      if (before?.text.length < 8) line[this.x - 1] = { ...before, text: before.text + character };
    } else {
      if (this.x + width > this.columns) {
        if (this.modes.has(7)) this.#feed();
        this.x = this.modes.has(7) ? 0 : this.columns - width;
      }
      this.last = (this.isLineArt && LINE_ART[character]) || character;
      const cells = [{ text: this.last, style: this.style }, { text: "", style: this.style }].slice(0, width);
      this.lines[this.y].splice(this.x, this.isInserting ? 0 : width, ...cells);
      this.lines[this.y].length = this.columns;
      this.x += width;
    }
  }

  #escape(name) {
    if (name === "7") this.saved = [this.x, this.y, this.style];
    else if (name === "8" && this.saved) {
      this.#move(...this.saved);
      this.style = this.saved[2];
    } else if (name === "D" || name === "E") this.write(name === "E" ? "\r\n" : "\n");
    else if (name === "M" && this.y === this.top) this.#scroll(this.top, -1);
    else if (name === "M") this.#move(this.x, this.y - 1);
    else if (name?.[0] === "(") this.isLineArt = name === "(0";
    else if (name === "c") this.write("\x1b[?1049l\x1b[m\x1b[r\x1b[2J\x1b(B\x1b[?7;25h");
  }

  #command(text, name) {
    const numbers = text.replace(/^[<-?]/, "").split(/[;:]/).map((it) => Math.min(Number(it) || 0, 65535));
    if (/^[<-?]/.test(text)) {
      if (text[0] === "?" && "hl".includes(name)) numbers.forEach((it) => this.#setMode(it, name === "h"));
      return;
    }
    const [first, count, y] = [numbers[0], numbers[0] || 1, this.y];
    const [x, line] = [Math.min(this.x, this.columns - 1), this.lines[y]];
    const erase = (row, from, to) => row.fill(this.#blanks(1)[0], from, to);
    const eraseLine = () => erase(line, first === 0 ? x : 0, first === 1 ? x + 1 : this.columns);
    const some = Math.min(count, this.columns - x);
    const actions = {
      A: () => this.#move(x, y - count),
      B: () => this.#move(x, y + count),
      C: () => this.#move(x + count, y),
      D: () => this.#move(x - count, y),
      E: () => this.#move(0, y + count),
      F: () => this.#move(0, y - count),
      G: () => this.#move(count - 1, y),
      d: () => this.#move(x, count - 1),
      H: () => this.#move((numbers[1] || 1) - 1, count - 1),
      f: () => actions.H(),
      J: () => first < 3 && [eraseLine(), this.lines.slice(first === 0 ? y + 1 : 0, first === 1 ? y : this.rows).forEach((it) => erase(it))],
      K: eraseLine,
      X: () => erase(line, x, x + some),
      P: () => line.push(...this.#blanks(line.splice(x, some).length)),
      "@": () => [line.splice(x, 0, ...this.#blanks(some)), (line.length = this.columns)],
      L: () => this.#scroll(y, -count),
      M: () => this.#scroll(y, count),
      S: () => this.#scroll(this.top, count),
      T: () => this.#scroll(this.top, -count),
      b: () => this.write((this.last ?? "").repeat(Math.min(count, this.columns))),
      h: () => first === 4 && (this.isInserting = true),
      l: () => first === 4 && (this.isInserting = false),
      m: () => this.#restyle(numbers),
      n: () => first === 6 && this.reply(`\x1b[${y + 1};${x + 1}R`),
      c: () => this.reply("\x1b[?1;2c"),
      s: () => this.#escape("7"),
      u: () => this.#escape("8"),
      r: () => {
        this.bottom = clamp((numbers[1] || this.rows) - 1, 0, this.rows - 1);
        this.top = clamp(count - 1, 0, this.bottom);
        this.#move(0, 0);
      },
    };
    actions[name]?.();
  }

  #setMode(mode, isOn) {
    if (isOn) this.modes.add(mode);
    else this.modes.delete(mode);
    if (![47, 1047, 1049].includes(mode) || isOn === Boolean(this.main)) return;
    const main = this.main;
    this.main = isOn && { lines: this.lines, x: this.x, y: this.y };
    Object.assign(this, isOn ? { lines: [] } : main);
    this.resize(this.rows, this.columns);
  }

  #restyle(numbers) {
    while (numbers.length > 0) {
      const number = numbers.shift();
      const [tens, last] = [Math.floor(number / 10), number % 10];
      const key = { 3: "color", 9: "color", 4: "background", 10: "background" }[tens];
      let change = ATTRIBUTES[number];
      if (key && last < 8) change = { [key]: color(last + (tens > 4 ? 8 : 0)) };
      else if (key && last === 8) change = { [key]: numbers.shift() === 5 ? color(numbers.shift() & 255) : `rgb(${numbers.splice(0, 3)})` };
      this.style = number === 0 ? PLAIN : { ...this.style, ...change };
    }
  }
}
