"""Installs each client into a fresh project, as its README says, and builds programs there."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.expect import give_up

ROOT = Path(__file__).parents[2]
DOCUMENTED_TARGET = "127.0.0.1:50051"

_BUILT = shutil.ignore_patterns("node_modules", "generated", "dist", "build", "target", "*.tgz")

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>fresh</groupId> <artifactId>fresh</artifactId> <version>1</version>
  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
  <dependencies>{}</dependencies>
</project>"""


@dataclass(frozen=True)
class Project:
    """The commands of three programs. The last two take a server's address."""

    driver: list
    example: list
    readme: list


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    assert found, f"{page} has no {language}"
    return found


def shell(script, folder, **variables):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need(program, flag, oldest):
    if not shutil.which(program):
        give_up(f"{program} is not installed")
    banner = shell(f"{program} {flag} 2>&1", ROOT)
    if tuple(map(int, re.search(r"(\d+)\.(\d+)", banner).groups())) < oldest:
        give_up(f"{program} is older than {oldest[0]}.{oldest[1]}")


def typescript(folder):
    need("node", "--version", (20, 5))
    need("npm", "--version", (9, 0))
    client, project = _copy("typescript", folder)
    (project / "package.json").write_text('{"type": "module"}')
    (project / "readme.ts").write_text(_snippet(client, "ts", "process.argv[2]"))
    shutil.copy(client / "example/main.ts", project / "example.ts")
    shutil.copy(client / "conformance/driver.ts", project)
    _install(client, project, npm_config_audit="false", npm_config_prefer_offline="true")
    tools = client / "node_modules"
    flags = "--strict --module nodenext --target es2022 --lib esnext,dom --types node"
    shell(f"'{tools}/.bin/tsc' {flags} --typeRoots '{tools}/@types' *.ts", project)
    return Project(
        *(["node", "--expose-gc", project / f"{n}.js"] for n in ("driver", "example", "readme"))
    )


def go(folder):
    need("go", "version", (1, 26))
    client, project = _copy("go", folder)
    shutil.copytree(client / "internal/conformance", project / "driver")
    shutil.copytree(client / "example", project / "example")
    (project / "readme").mkdir()
    snippet = _snippet(client, "go", "os.Args[1]").replace('"log"', '"log"; "os"')
    (project / "readme/main.go").write_text(snippet)
    shell("go mod init fresh", project)
    _install(client, project)
    shell("go build -o bin/ ./...", project)
    return Project(*([project / "bin" / name] for name in ("driver", "example", "readme")))


def java(folder):
    need("javac", "-version", (17, 0))
    need("mvn", "--version", (3, 8))
    client, project = _copy("java", folder)
    sources = project / "src/main/java"
    shutil.copytree(client / "example", sources)
    (sources / "Main.java").write_text(_snippet(client, "java", "arguments[0]"))
    (project / "pom.xml").write_text(_POM.format(*blocks(client / "README.md", "xml")))
    options = f"-Dmaven.repo.local={_maven_repository(folder)} -XX:TieredStopAtLevel=1"
    _install(client, project, MAVEN_OPTS=options)

    def class_path(where, goals=""):
        plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
        command = f"mvn -B -q {goals} {plugin}:build-classpath -Dmdep.outputFile=jars"
        shell(command, where, MAVEN_OPTS=options)
        return (where / "jars").read_text()

    def command(main, *places):
        quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        return ["java", *quick, "-cp", os.pathsep.join(map(str, places)), main]

    fresh = project / "target/classes", class_path(project, "compile")
    # The driver also needs JSON libraries, which the client's own build has.
    driver = command("Driver", client / "target/test-classes", *fresh, class_path(client))
    return Project(driver, command("Example", *fresh), command("Main", *fresh))


def _copy(language, folder):
    """Builds write beside their sources, so they are given a copy of the checkout."""
    client = folder / "envwire/clients" / language
    shutil.copytree(ROOT / "protos", folder / "envwire/protos")
    shutil.copytree(ROOT / "clients" / language, client, ignore=_BUILT)
    (folder / "project").mkdir()
    return client, folder / "project"


def _install(client, project, **variables):
    shell(*blocks(client / "README.md", "sh"), project, ENVWIRE=client.parents[1], **variables)


def _snippet(client, language, first_argument):
    (code,) = blocks(client / "README.md", language)
    return code.replace(f'"{DOCUMENTED_TARGET}"', first_argument)


def _maven_repository(folder):
    """One that shares the user's downloads, so that only what is installed stays apart."""
    repository = folder / "repository"
    repository.mkdir()
    for group in (Path.home() / ".m2/repository").glob("*"):
        if group.name != "envwire":
            (repository / group.name).symlink_to(group)
    return repository
