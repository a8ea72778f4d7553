# Nested loops, a name that three steps share, text that looks like a number, and a division that does not end.
name: nested
inputs:
  sizes: {type: list, of: {type: integer}}
cases:
  - {sizes: [2, 0, 3]}
  - {sizes: [1]}
steps:
  - {name: total, instruction: Start at 0., value: "0"}
  - for: size
    in: sizes
    instruction: For each size
    steps:
      - {name: left, instruction: Take the size., value: size}
      - while: left > 0
        max_passes: 5
        instruction: While left is above 0
        steps:
          - {name: total, instruction: Add a third of the size to total., value: total + size / 3}
          - {name: left, instruction: Take 1 from left., value: left - 1}
          - {name: total, instruction: Add 1 to total., value: total + 1}
  - {name: code, instruction: The code is 007., value: "'007'"}
  - {name: tripled, instruction: Triple total., value: total * 3}
  - {name: large, instruction: "Is tripled above 10?", value: tripled > 10}
answer: tripled
