# The TypeScript, Go and Java clients, and the check that the schemas stay compatible.

.PHONY: check-breaking release-schemas clean-clients
.PHONY: $(foreach verb,protos lint format,$(verb)-go $(verb)-typescript $(verb)-java) check-protos-go

BUF := $(abspath $(BIN)/buf)
MAVEN := mvn --batch-mode --quiet --file clients/java
NPM := npm --prefix clients/typescript --silent
NODE_MODULES := clients/typescript/node_modules/.package-lock.json
RELEASED_SCHEMAS := protos/released.json

# Arguments: a program, and a target that needs it. CI must have them all.
with = $(if $(CI)$(shell command -v $(1)),$(2),without-$(1))

protos: $(call with,go,protos-go) $(call with,npm,protos-typescript) $(call with,mvn,protos-java)
check-protos: $(call with,go,check-protos-go) check-breaking
lint: $(call with,go,lint-go) $(call with,npm,lint-typescript) $(call with,mvn,lint-java)
format: $(call with,go,format-go) $(call with,npm,format-typescript) $(call with,mvn,format-java)
clean: clean-clients

without-%:
	@echo "Skipped the client that needs $*, which is not installed."

# Go's stubs are committed, as a module has no build step. The other two builds generate their own.
protos-go: .venv/.lint
	rm -f clients/go/envwirepb/*.pb.go
	cd clients/go && $(BUF) generate

protos-typescript: $(NODE_MODULES)
	$(NPM) run generate

protos-java:
	$(MAVEN) generate-sources

check-protos-go: .venv/.lint
	@fresh=$$(mktemp -d) && trap 'rm -r $$fresh' EXIT && cd clients/go \
	&& $(BUF) generate --output $$fresh && diff -r $$fresh/envwirepb envwirepb \
	|| { echo "The Go stubs differ from the schemas; run make protos."; exit 1; }

lint-go:
	cd clients/go && go mod tidy -diff && go vet ./... && ! gofmt -d . | grep .

lint-typescript: $(NODE_MODULES)
	$(NPM) run lint

lint-java:
	$(MAVEN) spotless:check test-compile

format-go:
	gofmt -w clients/go

format-typescript: $(NODE_MODULES)
	$(NPM) run format

format-java:
	$(MAVEN) spotless:apply

$(NODE_MODULES): clients/typescript/package-lock.json
	$(NPM) ci

check-breaking: .venv/.lint
	$(BUF) breaking --against $(RELEASED_SCHEMAS)

release-schemas: .venv/.lint
	schemas=$$($(BUF) build --exclude-source-info --output -#format=json) \
	&& printf '%s' "$$schemas" | $(BIN)/python -m json.tool --indent 1 >$(RELEASED_SCHEMAS)

clean-clients:
	rm -rf clients/java/target $(addprefix clients/typescript/,node_modules src/generated dist build *.tgz)
