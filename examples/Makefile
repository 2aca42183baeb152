# `make` builds every adapter; `make gsl`, `make eigen` or `make ml-matrix` builds one.
# pyproject.toml looks for them in the default BUILD. The R adapter needs no build.
BUILD = build
CFLAGS ?= -O1 -Wall -Wextra
CXXFLAGS ?= -O1 -Wall -Wextra

.PHONY: all gsl eigen ml-matrix
all: gsl eigen ml-matrix
gsl: $(BUILD)/gsl
eigen: $(BUILD)/eigen
ml-matrix: $(BUILD)/js/solve.js

$(BUILD)/gsl: c/gsl.c c/lsqcheck.h
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $< -o $@ $$(pkg-config --cflags --libs gsl)

$(BUILD)/eigen: cpp/eigen.cpp c/lsqcheck.h
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) $< -o $@ $$(pkg-config --cflags eigen3 | sed 's/^-I/-isystem /')

# Node looks for packages beside the script, so the script is copied to where they are installed.
$(BUILD)/js/solve.js: js/solve.js js/package.json
	mkdir -p $(@D)
	cp js/package.json $(@D)
	cd $(@D) && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	cp $< $@
