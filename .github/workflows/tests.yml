name: Tests

on: [push, pull_request]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        blender:
          - { bpy: "4.2", python: "3.11" }
          - { bpy: "4.5", python: "3.11" }
          - { bpy: "5.3", python: "3.13" }
          - { bpy: none, python: "3.12" }
          - { bpy: none, python: "3.14" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.blender.python }}
      - name: Install software OpenGL
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libegl1 libgl1 libgl1-mesa-dri libsm6 libxfixes3 libxi6 \
            libxkbcommon0 libxrender1 libxxf86vm1
      # With CI set, the tests that need ../shared would fail rather than skip.
      - run: env -u CI python build.py test -q --bpy ${{ matrix.blender.bpy }}

  package:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python build.py check
      - run: python build.py
      - uses: actions/upload-artifact@v4
        with:
          name: zips
          path: dist/*.zip
