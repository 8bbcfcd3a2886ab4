//! The questions of a verification that succeeded, with their answers, as bytes.

use ijen_classfile::{ClassImage, MemberKey};

use crate::{Answer, ClassRef, Error, Hierarchy, LoadFailed, Question};

struct Recorder<'a> {
    hierarchy: &'a mut dyn Hierarchy,
    bytes: Vec<u8>,
}

fn code(answer: Answer) -> u32 {
    match answer {
        Answer::No => 0,
        Answer::Yes => 1,
        Answer::Steps(steps) => 2 + steps,
    }
}

impl Recorder<'_> {
    fn number(&mut self, number: u32) -> &mut Self {
        self.bytes.extend(number.to_le_bytes());
        self
    }

    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.number(text.len() as u32).bytes.extend(text);
        self
    }

    fn class(&mut self, class: ClassRef<'_>) -> &mut Self {
        self.number(class.steps << 1 | u32::from(class.start.is_some())).text(class.start.unwrap_or_default())
    }
}

impl Hierarchy for Recorder<'_> {
    fn answer(&mut self, question: Question<'_>) -> Result<Answer, LoadFailed> {
        let answer = self.hierarchy.answer(question)?;
        match question {
            Question::IsInterface(class) => self.number(0).class(class),
            Question::IsSubclass(class, other) => self.number(1).class(class).class(other),
            Question::CommonSuperclass(class, other) => self.number(2).class(class).class(other),
            Question::NamesSuperclass(name) => self.number(3).text(name),
            Question::IsProtected(class, key) => self.number(4).class(class).text(key.name()).text(key.descriptor()),
        }
        .number(code(answer));
        Ok(answer)
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number(&mut self) -> Option<u32> {
        self.0.split_off(..4)?.try_into().ok().map(u32::from_le_bytes)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    fn class(&mut self) -> Option<ClassRef<'a>> {
        let (steps, name) = (self.number()?, self.text()?);
        Some(ClassRef { start: (steps & 1 != 0).then_some(name), steps: steps >> 1 })
    }

    fn exchange(&mut self) -> Option<(Question<'a>, u32)> {
        let question = match self.number()? {
            0 => Question::IsInterface(self.class()?),
            1 => Question::IsSubclass(self.class()?, self.class()?),
            2 => Question::CommonSuperclass(self.class()?, self.class()?),
            3 => Question::NamesSuperclass(self.text()?),
            _ => Question::IsProtected(self.class()?, MemberKey::new(self.text()?, self.text()?)),
        };
        Some((question, self.number()?))
    }
}

/// As [`verify`](crate::verify), and returns a transcript.
pub fn verify_with_transcript(
    image: ClassImage<'_>,
    name: &[u8],
    hierarchy: &mut dyn Hierarchy,
) -> Result<Vec<u8>, Error> {
    let mut recorder = Recorder { hierarchy, bytes: Vec::new() };
    crate::verify(image, name, &mut recorder)?;
    Ok(recorder.bytes)
}

/// Whether the class that gave `transcript` is sure to verify again. It loads what verifying would, in that order.
pub fn still_verifies(transcript: &[u8], hierarchy: &mut dyn Hierarchy) -> Result<bool, Error> {
    let mut reader = Reader(transcript);
    while !reader.0.is_empty() {
        let Some((question, expected)) = reader.exchange() else { return Ok(false) };
        if code(hierarchy.answer(question).map_err(|LoadFailed| Error::LoadFailed)?) != expected {
            return Ok(false);
        }
    }
    Ok(true)
}
